# Other processes, and other users of a store's files.
foreach name : ['host', 'readers', 'effects']
  test('neighbours_' + name,
    executable('test_neighbours_' + name, 'test_@0@.c'.format(name),
      dependencies: [test_support] + (name == 'readers' ? [lodging] : []),
    ),
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    suite: ['harness', 'neighbours'],
    timeout: 600,
  )
endforeach

foreach name : ['copies', 'stalls', 'users']
  test('neighbours_' + name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: command_environment + {'RELIVE_KILL_SWITCH': kill_switch.full_path()},
    depends: command_programs + [kill_switch],
    protocol: 'tap',
    suite: ['harness', 'neighbours'],
    timeout: 900,
  )
endforeach
