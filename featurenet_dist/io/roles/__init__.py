"""What each row and column of a table is: measurement, name, annotation, axis, label, group or batch.

`orientation` decides which way the samples run. `variables` then gives a role to everything that was recorded about a
sample, and `samples` tells the samples from what stands beside them. All three weigh what `headings` say against the
`evidence` of the cells. Where a doubt would change the result, they stop and name the flag that settles it.
"""

from featurenet_dist.io.roles.headings import HEADINGS

__all__ = ["HEADINGS"]
