"""The features, sorted into the groups by which a class is explained."""

GROUP_MEANINGS = {
    "shape": "The form of the outline: round, long or lobed.",
    "size in the view": "How much of the picture the polyp fills, which also depends on the scope's distance.",
    "colour": "How bright and how red the polyp is, and how evenly.",
    "surface pattern": "Pits, grooves and roughness, as changes of brightness at three scales.",
    "vessel pattern": "Fine changes of colour, which vessels cause above all.",
    "contrast with the mucosa": "How the polyp's colour and pattern differ from those of the wall round it.",
    "learned appearance": "What a network trained on everyday photographs sees in the polyp. It has no finer account.",
}
_GROUP_OF_BLOCK = {
    "gfd": "shape",
    "size": "size in the view",
    "colour": "colour",
    "contrast": "contrast with the mucosa",
}


def group_of(block: str, feature: str) -> str:
    """The key in `GROUP_MEANINGS` for a feature of that name."""
    if block not in ("f1", "f2"):
        return _GROUP_OF_BLOCK.get(block, "learned appearance")
    channel, band, *_ = feature.split()
    if band == "lowpass":
        return "colour"
    return "surface pattern" if channel == "Y" else "vessel pattern"
