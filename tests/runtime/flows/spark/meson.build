# The test has the static library in it, which looks for the job here, from the program's place.
unit_tests += {
  'name': 'spark_runner',
  'sources': [files('test_runner.c'), import('fs').copyfile(spark_job[0])],
}
