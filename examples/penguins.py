"""Hold back every fifteenth penguin, and let `nearkin predict` name its species."""

import csv
import subprocess
import sys
import tempfile
from pathlib import Path

header, *penguins = Path(__file__).with_name("penguins.csv").read_text().splitlines(keepends=True)
held_back = penguins[::15]
del penguins[::15]

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "known.csv").write_text("".join([header, *penguins]))
    Path(folder, "new.csv").write_text("".join([header, *held_back]))
    command = ["nearkin", "predict", "known.csv", "new.csv", "--target", "species"]
    print("$", *command, flush=True)
    output = subprocess.check_output([sys.executable, "-m", *command], cwd=folder, text=True)

print(output)
rows = list(csv.DictReader(output.splitlines()))
right = sum(row["prediction"] == row["species"] for row in rows)
print(f"{right} of {len(rows)} held-back penguins are named rightly.")
