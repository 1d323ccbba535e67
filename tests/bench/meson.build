# The candidates' programs. bench.py finds them by the names that rows.py gives.
add_languages('cpp', native: false)

bench_shared = declare_dependency(
  link_with: static_library('bench_shared', 'program.c'),
  include_directories: include_directories('.'),
)
bench_programs = []

subdir('durable')
subdir('actors')
