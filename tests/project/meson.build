# Tests of the project as a whole.
project_environment = {
  'PYTHONDONTWRITEBYTECODE': '1',
  'RELIVE_BUILD': meson.project_build_root(),
  'RELIVE_PLAIN_BUILD': meson.current_build_dir() / 'plain',
}

project_tests = {
  'rooms': {},
  'headers': {},
  'tally': {},
  'tools': {},
  'demo': {'depends': [relive_command, bank_plugin, bank_program]},
  'kernel': {'depends': [relive_command, kernel_program]},
  'pipeline': {'depends': [relive_command, pipeline_program]},
  # These two share one plain build, and make it on all cores.
  'install': {'parallel': false},
  'docs': {'parallel': false},
}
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
