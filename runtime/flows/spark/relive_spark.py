"""Relive's Spark job, which summarises batches of numbers: spark-submit relive_spark.py FOLDER

A type's own job can import this for `members` and `write`. docs/spark.md describes the folder.
"""

import re
import sys
from pathlib import Path

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as sql

# Spark joins on a range by comparing all pairs. So items and batches meet in buckets of this many
# positions, and a batch looks at no more than two buckets' worth of items that are not its own.
BUCKET_ITEMS = 32
# A local job is small, and Spark's 200 partitions would take longer to set up than to compute.
LOCAL_PARTITIONS_PER_CORE = 2


def session() -> SparkSession:
    spark: SparkSession = SparkSession.builder.getOrCreate()
    context = spark.sparkContext
    context.setLogLevel("WARN")
    if str(context.master).startswith("local"):
        partitions = context.defaultParallelism * LOCAL_PARTITIONS_PER_CORE
        spark.conf.set("spark.sql.shuffle.partitions", str(partitions))
    return spark


def read(spark: SparkSession, folder: Path, schema: str) -> DataFrame:
    # Without the scheme a cluster would look in HDFS, and Hadoop takes a path for a pattern.
    path = "file://" + re.sub(r"([\\*?\[\]{}])", r"\\\1", str(folder))
    return spark.read.schema(schema).option("mode", "FAILFAST").json(path)


def members(spark: SparkSession, folder: Path, item: str) -> DataFrame:
    """A row for each item of each batch: `batch`, `position`, and `item`, of the given SQL type."""
    def bucket(position: str) -> Column:
        return sql.expr(f"({position}) div {BUCKET_ITEMS}")

    items = read(spark, folder / "items", f"position long, item {item}")
    batches = read(spark, folder / "batches", "batch long, start long, stop long")
    buckets = sql.explode(sql.sequence(bucket("start"), bucket("stop - 1")))
    return (batches.withColumn("bucket", buckets)
            .join(items.withColumn("bucket", bucket("position")), "bucket")
            .where("position >= start and position < stop")
            .select("batch", "position", "item"))


def write(results: DataFrame, folder: Path) -> None:
    """Takes a row for each batch: `batch`, and the columns that make up its result."""
    columns = [results[name] for name in results.columns if name != "batch"]
    (results.select("batch", sql.struct(*columns).alias("result"))
     .write.option("ignoreNullFields", "false").json(f"file://{folder / 'results'}"))


def summarise(rows: DataFrame) -> DataFrame:
    batch = Window.partitionBy("batch")
    item, scaled = sql.col("item"), sql.col("scaled")
    # Dividing by a power of two is exact, and keeps sums and squares within a double's range.
    largest = sql.greatest(sql.max(sql.abs(item)).over(batch), sql.lit(sys.float_info.min))
    exponent = sql.floor(sql.log2(largest))
    rows = rows.select(
        "batch", "item",
        sql.pow(2.0, sql.least(exponent, sql.lit(1023))).alias("unit"),
        sql.min(item).over(batch).alias("least"),
        sql.count(item).over(batch).alias("size"),
    ).withColumn("scaled", item / sql.col("unit"))

    # Adding and taking away a large number rounds each value so that these parts add up exactly, in
    # any order. What was rounded off is summed apart, so 1e16 + 1 - 1e16 is 1.
    large = sql.col("size") * 8.0
    coarse = (scaled + large) - large
    total = sql.sum(coarse) + sql.sum(scaled - coarse)
    # Measured from the least value, a spread of 1 near 1e9 keeps all its digits.
    spread = sql.stddev_pop(scaled - sql.col("least") / sql.col("unit"))
    count, least, most, unit = sql.count(item), sql.min(item), sql.max(item), sql.max("unit")
    return rows.groupBy("batch").agg(
        count.alias("count"),
        (total * unit).alias("sum"),
        sql.greatest(least, sql.least(most, total / count * unit)).alias("avg"),
        (spread * unit).alias("sd"),
        least.alias("min"),
        most.alias("max"),
        sql.expr("percentile(item, 0.5)").alias("median"),
    )


def main(folder: Path) -> None:
    spark = session()
    write(summarise(members(spark, folder, "double")), folder)
    spark.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
