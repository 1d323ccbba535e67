foreach name : [
  'batches',
  'graphs',
  'kills',
  'types',
]
  test('flows_' + name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: command_environment + {'RELIVE_KILL_SWITCH': kill_switch.full_path()},
    depends: [relive_command, kill_switch],
    protocol: 'tap',
    suite: 'cli',
    timeout: 900,
  )
endforeach
