import json
import sys
from pathlib import Path

import relive_spark
from pyspark.sql import functions as sql

folder = Path(sys.argv[1])
field = json.loads((folder / "params.json").read_text())["field"]
rows = relive_spark.members(relive_spark.session(), folder, "map<string, string>")
value = rows["item"][field].cast("double")
results = rows.groupBy("batch").agg(
    (sql.max(value) - sql.min(value)).alias("spread"), sql.count(value).alias("events")
)
relive_spark.write(results, folder)
