# Tests of the project as a whole.
project_environment = {
  'PYTHONDONTWRITEBYTECODE': '1',
  'RELIVE_BUILD': meson.project_build_root(),
  'RELIVE_PLAIN_BUILD': meson.current_build_dir() / 'plain',
}

project_tests = {
  'rooms': {},
  'headers': {},
  'reference': {},
  'tally': {},
  'tools': {},
  'demo': {'depends': [relive_command, bank_plugin, bank_program]},
  'kernel': {'depends': [relive_command, kernel_program]},
  'pipeline': {'depends': [relive_command, pipeline_program]},
  'hosts': {'depends': [relive_command, jobs_program, words_program]},
  # These share one plain build, and make it on all cores.
  'install': {'parallel': false},
  'starter': {'parallel': false},
  'docs': {'parallel': false},
}

# The starter is a project of its own, which the test builds. This puts it before the linters.
starter = meson.project_source_root() / 'examples' / 'starter'
static_library('starter',
  files(starter / 'main.c', starter / 'plugin.c', starter / 'show.c', starter / 'test_show.c'),
  custom_target(
    input: starter / 'show.proto',
    output: ['show.pb-c.c', 'show.pb-c.h'],
    command: [find_program('protoc-c'), '-I' + starter, '--c_out=@OUTDIR@', starter / 'show.proto'],
  )[1],
  c_args: strict_with_messages,
  dependencies: relive,
)

if get_option('benchmarks')
  project_tests += {'bench': {'depends': bench_programs}}
endif

foreach name, settings : project_tests
  test(name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: project_environment,
    depends: settings.get('depends', []),
    is_parallel: settings.get('parallel', true),
    protocol: 'tap',
    suite: 'project',
    timeout: 600,
  )
endforeach
