bench_programs += executable('relive', 'relive.c', dependencies: [bench_shared, pipeline_stages])
