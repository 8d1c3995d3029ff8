"""A server on a temporary folder, holding the UCI wine and digits data that come with scikit-learn."""

import signal
import sys
import tempfile
import threading

from app.cli import server
from nearwise import Client

_TO_TRY = """
Serving two UCI data sets at {url}: `wine`, a table of 178 wines of three cultivars, and `digits`,
1,797 handwritten digits. Open that address for the dashboard, or try these in another terminal:
{setup}
  nearwise collections wine
  nearwise query wine --id 0 -k 3 --filter '{{"alcohol": {{"$lt": 13}}}}'
  nearwise classify wine --record alcohol=12.3 --record proline=500 --record color_intensity=2.8
  nearwise diagnose digits
  nearwise export wine wine.csv
  curl {url}/query -d '{{"collection": "digits", "ids": [7], "k": 3, "include": ["label"]}}'

Ctrl-C stops the server and deletes its data.
"""


def _load(url: str) -> None:
    from sklearn.datasets import load_digits, load_wine

    wine, digits = load_wine(), load_digits()
    with Client(url, retries=100) as client:
        records = [dict(zip(wine.feature_names, row, strict=True)) for row in wine.data.tolist()]
        client.fit("wine", records, labels=[f"cultivar {'ABC'[each]}" for each in wine.target])
        client.fit("digits", digits.data, labels=digits.target)
    print(_TO_TRY.format(url=url, setup="" if url.endswith(":8000") else f"\n  export NEARWISE_URL={url}"), flush=True)


def run(port: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # So that the folder is deleted.
    print("Starting. The first time on a machine takes about a minute, to compile.", flush=True)
    with tempfile.TemporaryDirectory(prefix="nearwise-demo-") as folder:
        loading = threading.Thread(target=_load, args=[f"http://127.0.0.1:{port}"], daemon=True)
        server.run({"host": "127.0.0.1", "port": port, "data_dir": folder}, loading.start, quiet=True)
