"""The fusion planner, the IR and source rendering: pure functions that touch no device."""
