"""points.py on tensors, and on a GPU if there is one.

python points_in_torch.py [PICTURE]
"""

import sys

import torch

import nearkin

with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
    points = torch.tensor([[1.0, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]])
    classes = torch.tensor([0, 0, 0, 1, 1, 1])
    query = torch.tensor([5.0, 5])

model = nearkin.KNeighborsClassifier(3).fit(points, classes)
print(model.predict(query[None]), *model.kneighbors(query[None]), sep="\n")

why = model.explain(query)
print(why)
why.plot().figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "points.png")
