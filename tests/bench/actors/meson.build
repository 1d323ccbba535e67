actors_driver = declare_dependency(
  link_with: static_library('actors_driver', 'main.c', dependencies: bench_shared),
  dependencies: bench_shared,
)

# Debian's CAF has no pkg-config file.
caf = meson.get_compiler('cpp').find_library('caf_core')

bench_programs += [
  executable('relive', 'relive.c', scraper, dependencies: [actors_driver, relive]),
  executable('unmetered', 'relive.c', scraper, dependencies: [actors_driver, unmetered]),
  executable('caf', 'caf.cc',
    dependencies: [actors_driver, caf, threads],
    # With sanitizers nothing is measured, and CAF's templates take long to optimise.
    cpp_args: get_option('b_sanitize') == 'none' ? [] : ['-O0', '-g0', '-fno-sanitize=all'],
    override_options: ['cpp_std=c++17'],
  ),
  custom_target('erlang',
    input: 'actors.erl',
    output: 'actors.beam',
    command: [find_program('erlc'), '-Werror', '-o', '@OUTDIR@', '@INPUT@'],
    build_by_default: true,
  ),
]
