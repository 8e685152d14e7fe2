"""The verbs. Each wires the layers below it together."""
