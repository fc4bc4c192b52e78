"""Which of the things recorded about each sample are features, and which are names, labels or of no use."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from featurenet_dist.errors import InputError
from featurenet_dist.io.cells import MISSING, is_whole, is_word
from featurenet_dist.io.columns import Columns
from featurenet_dist.io.dataset import FLAGS
from featurenet_dist.io.request import Request
from featurenet_dist.io.roles import headings
from featurenet_dist.io.roles.headings import HEADINGS

#: No more left-out columns than this are kept as what is known about the samples.
MOST_ANNOTATIONS = 100
#: Names and labels mostly stand among the first or last few columns.
EDGE_COLUMNS = 4
FEWEST_NAMES = 5


@dataclass
class Variables:
    """A table's columns, or its rows if samples are in columns, and what their first cells show."""

    columns: Columns
    first_cells: Callable[[int], list[str]]
    text: Collection[int]
    #: Those that hold case numbers.
    counters: Collection[int] = ()
    #: Those that the format says are no measurements.
    declared: Collection[int] = ()
    #: Those whose heading only happens to be a label's or an id's, like the gene `y`.
    namesakes: Collection[int] = ()
    #: Whether the samples are named elsewhere.
    has_names: bool = False


@dataclass
class Roles:
    features: list[int] = field(default_factory=list)
    #: The column of "row_names", "labels", "groups", "batch" and "target", where there is one.
    annotations: dict[str, int] = field(default_factory=dict)
    #: Columns that were taken for text from their first cells alone. The rest of them must bear that out.
    presumed_text: list[int] = field(default_factory=list)
    #: Columns that are no features, but say something about the samples.
    others: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def read_as_text(self) -> list[int]:
        return sorted({*self.annotations.values(), *self.presumed_text, *self.others})


def assign_roles(variables: Variables, request: Request) -> Roles:
    """Follow the options, then the format, the headings, the sample sheets and the cells."""
    columns, options = variables.columns, request.options
    roles = Roles(annotations=_asked_for(columns, request))
    ignored = columns.find_listed(options.ignore, "ignore")
    kept = columns.find_listed(options.keep, "keep")
    if fitted := set(request.columns or ()):
        kept |= {column for column, name in enumerate(columns.names or ()) if name in fitted}
    settled = ignored | kept | set(roles.annotations.values())

    telling = {
        column: name
        for column, name in enumerate(columns.names or ())
        if (headings.may_have_role(name) or column == 0) and column not in settled and column not in variables.namesakes
    }
    empty = {column for column, name in telling.items() if not name and not any(variables.first_cells(column))}
    answers = _take_usual(telling, variables, roles, request)
    ids = {column for column, name in telling.items() if _is_id(name, column, variables)} - empty
    counters = set(variables.counters) - settled - answers
    if 0 not in settled | answers and not variables.has_names and _are_codes(variables.first_cells(0)):
        ids.add(0)
    keys: set[int] = set()
    for sheet in request.sample_sheets(columns):
        answers |= set(sheet.copies_of_values(columns)) - settled
        if not variables.has_names and options.names is None:
            keys |= sheet.keys_among(columns, variables.first_cells, {*ids, *variables.text} - counters) - settled
    declared = set(variables.declared) - settled - answers
    text = {column for column in variables.text if column < columns.width} - settled - answers - ids - declared

    if options.names is None and not variables.has_names:
        names = _choose_names(variables, ids | counters | keys, text | declared, keys)
        if names is not None:
            roles.annotations["row_names"] = names

    reasons = {
        "--ignore": ignored,
        "text": text - empty,
        "may give the answer away: see --labels and --keep": answers,
        "numbers or names the samples: see --keep": ids | counters | keys,
        "not a measurement: see --keep": declared,
        "reads that were given to no gene": _tallies(telling),
        "not chosen by --columns": columns.not_chosen(options.columns) - kept,
    }
    not_features = set(roles.annotations.values()) | empty
    for reason, found in reasons.items():
        reasons[reason] = found - not_features
        not_features |= found
    roles.features = [column for column in range(columns.width) if column not in not_features]
    roles.presumed_text = sorted(text | empty)
    roles.others = [column for found in reasons.values() if len(found) <= MOST_ANNOTATIONS for column in sorted(found)]
    roles.notes = [f"{FLAGS[role]} from {columns.title([column])}" for role, column in roles.annotations.items()]
    roles.notes += columns.left_out(reasons)
    if not roles.features:
        raise InputError(f"{columns.source} has no {columns.word} of numbers to use: {'; '.join(roles.notes)}.")
    return roles


def _asked_for(columns: Columns, request: Request) -> dict[str, int]:
    found = {}
    for role, flag in FLAGS.items():
        if (wanted := getattr(request.options, flag)) is None:
            continue
        if (column := columns.find(wanted)) is not None:
            found[role] = column
        elif role == "row_names" or not request.label_files.has(wanted):
            raise columns.unknown(wanted, flag)
    return found


def _take_usual(telling: dict[int, str], variables: Variables, roles: Roles, request: Request) -> set[int]:
    """Give each role that no flag names to its usual heading. Return all that is headed like one of them."""

    def headed(heading: str) -> list[int]:
        return [column for column, name in telling.items() if name.lower() == heading]

    usual = {
        "labels": [column for column, name in telling.items() if headings.is_label_name(name)],
        "groups": headed(HEADINGS["groups"]),
        "batch": headed(HEADINGS["batch"]),
        "target": headed(HEADINGS["target"]),
    }
    for role, found in usual.items():
        if len(found) == 1 and getattr(request.options, role) is None and not _is_plain_y(found[0], variables):
            roles.annotations[role] = found[0]
    return set(headed("group")).union(*usual.values())


def _is_plain_y(column: int, variables: Variables) -> bool:
    """Deep among the measurements, a `y` whose numbers mostly differ is a gene or a coordinate."""
    names, cells = variables.columns.names or [], variables.first_cells(column)
    is_inside = EDGE_COLUMNS <= column < len(names) - EDGE_COLUMNS and not {column - 1, column, column + 1} & set(
        variables.text
    )
    return names[column].lower() == "y" and is_inside and 2 * len(set(cells)) > len(cells)


def _is_id(name: str, column: int, variables: Variables) -> bool:
    """Any heading but a plain `id` or `sample`, or none, must be borne out by the cells."""
    if not headings.is_row_name(name, column):
        return False
    cells = [cell for cell in variables.first_cells(column) if cell not in MISSING]
    if name.lower() in ("", "id", "sample") or any(map(is_word, cells)):
        return True
    if not all(cell.isdecimal() or is_whole(cell) for cell in cells):
        return False
    if not (name.isalpha() and headings.is_person(name)) or name.lower().endswith("id"):
        return True
    # A bare "subject" or "mouse" may be a word that was counted.
    numbers = [float(cell.replace(",", ".")) for cell in cells]
    is_at_edge = not EDGE_COLUMNS <= column < variables.columns.width - EDGE_COLUMNS
    return 2 * numbers.count(0) < len(numbers) and (is_at_edge or numbers == sorted(numbers))


def _are_codes(cells: Sequence[str]) -> bool:
    """Like 007: digits that are not a quantity."""
    return all(map(str.isdecimal, cells)) and len(set(cells)) == len(cells) and any(c[0] == "0" != c for c in cells)


def _tallies(telling: dict[int, str]) -> set[int]:
    found = {column for column, name in telling.items() if headings.is_tally(name)}
    if found:  # early versions of HTSeq wrote this one as a plain word
        found |= {column for column, name in telling.items() if name == "ambiguous"}
    return found


def _choose_names(variables: Variables, ids: set[int], others: set[int], keys: set[int]) -> int | None:
    """The column that best tells the samples apart. A mere row number gives way to real names."""
    names = variables.columns.names
    merits = {}
    for column in sorted(ids) + sorted(others - ids):
        cells = variables.first_cells(column)
        n_distinct = len(set(cells) - {""})
        if column in ids:
            # Rows that share a name stay in one fold, so a `site_id` or a `patient` of 0 and 1 must not name them.
            heading = names[column] if names else ""
            is_plain = headings.is_individual(heading) and heading.lower().endswith(("id", "sample"))
            is_fit = n_distinct >= min(FEWEST_NAMES, len(cells) // 2 + 1) or (n_distinct > 0 and bool(is_plain))
        elif column in variables.text:
            is_fit = 2 * n_distinct > len(cells)
        else:
            is_fit = n_distinct == len(cells) and all(map(is_whole, cells))
        if is_fit:
            is_headed = bool(names and headings.is_id(names[column]) and not names[column].startswith(("__", "Unn")))
            merits[column] = (n_distinct, column in keys, is_headed, column not in variables.counters)
    return max(merits, key=merits.__getitem__, default=None)
