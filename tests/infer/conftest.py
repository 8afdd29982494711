import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # tests import it before bc.infer does
