"""Is a paper tissue with acid durability 3 and strength 7 good or bad?

python tissues.py [PICTURE]
"""

import sys

import nearkin

tissues = {
    "acid": [7, 7, 3, 1],
    "strength": [7, 4, 4, 4],
    "quality": ["bad", "bad", "good", "good"],
}

model = nearkin.AutoKNNClassifier(3, scaling="none").fit(tissues, "quality")
why = model.explain({"acid": 3, "strength": 7})
print(why.table(order="row"))

if len(sys.argv) > 1:
    figure = why.plot(regions=True).figure
    figure.set_size_inches(6.4, 3.8)
    figure.savefig(sys.argv[1], dpi=110, bbox_inches="tight")
