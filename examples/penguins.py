"""Hold back every fifteenth penguin, and go from the table to a report on the command line.

python penguins.py [FOLDER]
"""

import csv
import subprocess
import sys
from pathlib import Path

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
folder.mkdir(parents=True, exist_ok=True)

header, *penguins = Path(__file__).with_name("penguins.csv").read_text().splitlines(keepends=True)
(folder / "new.csv").write_text("".join([header, *penguins[::15]]))
del penguins[::15]
(folder / "known.csv").write_text("".join([header, *penguins]))

for command in [
    "fit known.csv --target species -o penguins.nearkin",
    "evaluate penguins.nearkin",
    "predict penguins.nearkin new.csv -o predictions.csv",
    "explain penguins.nearkin new.csv --row 20 --plot why.png",
    "report penguins.nearkin new.csv -o report.html",
]:
    print(f"\n$ nearkin {command}", flush=True)
    subprocess.run([sys.executable, "-m", "nearkin", *command.split()], cwd=folder, check=True)

rows = list(csv.DictReader((folder / "predictions.csv").read_text().splitlines()))
right = sum(row["prediction"] == row["species"] for row in rows)
print(f"\n{right} of {len(rows)} held-back penguins are named rightly.")
print(f"Open {(folder / 'report.html').resolve().as_uri()}")
