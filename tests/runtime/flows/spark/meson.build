# The test has the static library in it, which looks for the job here, from the program's place.
configure_file(
  input: meson.project_source_root() / 'runtime/flows/spark/relive_spark.py',
  output: 'relive_spark.py',
  copy: true,
)
unit_tests += {'name': 'spark_runner', 'sources': files('test_runner.c')}
