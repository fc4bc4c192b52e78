"""The supervised head: a stack of kernel ridge fits, calibrated out of fold. docs/prediction.md gives the reasons."""
