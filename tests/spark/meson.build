spread_plugin = shared_module('spread', 'spread.c',
  name_prefix: '',
  c_args: strict,
  dependencies: relive,
)

foreach name : ['failures', 'real']
  test('spark_' + name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: command_environment + {'RELIVE_SPREAD_PLUGIN': spread_plugin.full_path()},
    depends: [relive_command, spread_plugin],
    protocol: 'tap',
    suite: 'spark',
    timeout: 1800,
  )
endforeach
