"""Which of two clusters does (5, 5) belong to?

python points.py [PICTURE]
"""

import sys

import nearkin

points = [[1, 2], [2, 3], [3, 1], [6, 5], [7, 7], [8, 6]]
classes = [0, 0, 0, 1, 1, 1]

why = nearkin.KNeighborsClassifier(3).fit(points, classes).explain([5, 5])
print(why)
why.plot().figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "points.png")
