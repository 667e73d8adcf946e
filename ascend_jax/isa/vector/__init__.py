"""The vector unit: one file per family, all addressed through `lanes.Walk`."""
