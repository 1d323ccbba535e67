# The candidates' programs. bench.py finds them by the names that rows.py gives.
add_languages('cpp', native: false)

bench_shared = declare_dependency(
  link_with: static_library('bench_shared', 'program.c'),
  include_directories: include_directories('.'),
)
bench_programs = [
  relive_command,
  shared_module('slow_sync', 'slow_sync.c', override_options: ['b_sanitize=none']),
]

# The library without its metrics. Only the files that count are compiled again.
counting = []
not_counting = []
foreach source : sources
  path = '@0@'.format(source)
  if path.startswith('runtime/') or path in ['journal/commit.c', 'snapshot/batch.c']
    counting += source
  else
    not_counting += source
  endif
endforeach
unmetered = declare_dependency(
  link_with: shared_library('relive_unmetered', counting,
    objects: librelive.get_shared_lib().extract_objects(not_counting),
    c_args: library_arguments + ['-DHAS_METRICS=0'],
    include_directories: internal_includes,
    dependencies: library_dependencies,
    gnu_symbol_visibility: 'hidden',
    link_args: library_link_arguments,
  ),
  include_directories: public_includes,
  dependencies: protobuf_c,
)
scraper = files('scraper.c')

subdir('durable')
subdir('actors')
subdir('overload')
subdir('sleep')
