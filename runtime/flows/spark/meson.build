sources += files('find.c', 'folder.c', 'job.c', 'process.c', 'results.c')

# The library looks for the job from its own place, so any prefix works, and can move.
spark_job_folder = get_option('datadir') / 'relive'
spark_job_from_library = ''
foreach level : get_option('libdir').split('/')
  spark_job_from_library += level in ['', '.'] ? '' : '../'
endforeach

# Among the sources, the job is copied whenever the library is built, even alone.
spark_job = files('relive_spark.py')
sources += import('fs').copyfile(spark_job[0], install: true, install_dir: spark_job_folder)
spark_job_places = configuration_data()
spark_job_places.set_quoted('SPARK_JOB_FROM_LIBRARY', spark_job_from_library / spark_job_folder)
spark_job_places.set_quoted('SPARK_JOB_INSTALLED', get_option('prefix') / spark_job_folder)
configure_file(output: 'places.h', configuration: spark_job_places)
