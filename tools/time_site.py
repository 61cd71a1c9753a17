"""Times `urbanbench leaderboard` on copies of the committed records: python tools/time_site.py [RECORDS] [BOARDS]"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

count, boards = (int(word) for word in [*sys.argv[1:], *["10000", "20"][len(sys.argv) - 1 :]])
sources = sorted(Path(__file__).parents[1].glob("leaderboard/records/ruemonge-points-*/result.json"))
with tempfile.TemporaryDirectory() as results:
    for number in range(count):
        source = sources[number % len(sources)]
        record = json.loads(source.read_bytes())
        # Five seeds to a row.
        record |= {"id": f"{number:016x}", "seed": number % 5, "method": {"name": f"method {number // 5}"}}
        record |= {
            "config": {},
            "versions": {},
            "dataset": {"name": "Copies", "fingerprint": str(number // 5 % boards)},
        }
        record["config"] = json.loads(sources[number // 5 % len(sources)].read_bytes())["config"]
        (folder := Path(results, str(number))).mkdir()
        (folder / "result.json").write_text(json.dumps(record))
        shutil.copy(source.with_name("blocks.json"), folder)
    start = time.perf_counter()
    command = [Path(sys.executable).with_name("urbanbench"), "leaderboard", f"results={results}"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    print(f"{count:,} records on {boards} boards: {time.perf_counter() - start:.1f} s")
