"""From checked inputs to a fitted model. Only `validation` may be imported without torch."""
