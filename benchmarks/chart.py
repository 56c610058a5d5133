"""Draw the race's leads: `python race.py | python chart.py ../docs/race.png`."""

import re
import sys

from matplotlib.figure import Figure

rows = re.findall(r"^(\S+) +([\d.]+)x  nearkin", sys.stdin.read(), re.MULTILINE)
leads = dict(sorted(((name, float(lead)) for name, lead in rows), key=lambda row: row[1]))

figure = Figure(figsize=(7, 1 + 0.26 * len(leads)), layout="constrained")
axes = figure.subplots()
bars = axes.barh(list(leads), list(leads.values()), color="#0072b2")
axes.bar_label(bars, fmt="%.1fx", padding=3)
axes.axvline(1, color="#d55e00", label="the fastest peer")
axes.legend(loc="lower right", frameon=False)
axes.set(xlabel="nearkin's lead, build plus query", xmargin=0.08, ymargin=0.02)
axes.spines[["top", "right"]].set_visible(False)
figure.savefig(sys.argv[1], dpi=120)
