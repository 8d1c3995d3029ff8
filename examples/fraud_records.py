"""Flag card payments by column name. The payments are simulated, and about one in fifty is fraud.

uv run python examples/fraud_records.py
"""

import random

from nearwise import Client

random.seed(0)


def payment() -> dict[str, object]:
    fraud = random.random() < 0.02
    return {
        "amount": round(random.lognormvariate(5.2 if fraud else 3.3, 0.8), 2),
        "hour": int(random.gauss(3 if fraud else 14, 3)) % 24,
        "km_from_home": None if random.random() < 0.05 else round(random.expovariate(1 / (300 if fraud else 15)), 1),
        "channel": random.choices(["shop", "web", "phone"], [1, 8, 1] if fraud else [6, 3, 1])[0],
        "merchant": f"m{random.randrange(3000)}",
        "label": "fraud" if fraud else "genuine",
    }


with Client() as client:
    about = client.fit("example-payments", [payment() for _ in range(10_000)], replace=True)
    print("roles:", {column["name"]: column["role"] for column in about["columns"]})
    print("empty cells filled in:", about["filled"])

    report = client.evaluate("example-payments", [payment() for _ in range(3000)])["knn"]
    print(f"held-out {report['scoring']}: {report['score']:.2f}, against a baseline of {report['baseline']:.2f}")

    suspect = {"amount": 420, "hour": 3, "km_from_home": 510, "channel": "web"}
    print("verdict:", client.classify("example-payments", suspect, threshold=0.3).labels[0])
    alike = client.query("example-payments", suspect, k=2, filter={"$label": "fraud"}, include=["record"])
    print("known frauds like it:", *alike.records[0], sep="\n  ")
