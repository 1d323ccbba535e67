# Each test here runs beside a server of its own, and is called postgres_NAME.

# See nodes.h. It brings the bank's account.
bank_nodes = declare_dependency(
  link_with: static_library('bank_nodes', 'nodes.c', dependencies: [test_support, bank_account]),
  sources: bank_proto[1],
  include_directories: include_directories('../../examples/bank'),
)

# See notes.h.
note_nodes = declare_dependency(
  link_with: static_library('note_nodes', 'notes.c', dependencies: test_support),
  dependencies: bank_nodes,
)

# See modelled.h.
modelled = declare_dependency(
  link_with: static_library('modelled', 'modelled.c', dependencies: [test_support, agenda_model]),
  dependencies: agenda_model,
)

# cmocka tests, in test_NAME.c. An entry has 'name', and optionally more 'sources', 'dependencies'
# and 'threaded' (it also runs under ThreadSanitizer).
postgres_unit_tests = [
  {'name': 'mail', 'dependencies': [bank_nodes, relay, alarm], 'threaded': true},
  {'name': 'agenda', 'dependencies': [modelled]},
  {'name': 'altered', 'dependencies': [modelled], 'threaded': true},
  {'name': 'moving', 'dependencies': [modelled, bank_nodes]},
  {'name': 'rewrites', 'dependencies': [modelled]},
  {'name': 'snapshots', 'dependencies': [modelled]},
  {'name': 'room'},
  {'name': 'upkeep_memory', 'dependencies': [modelled]},
  {'name': 'exchange'},
  {'name': 'remote', 'sources': ['tally.c'], 'dependencies': [bank_nodes], 'threaded': true},
  {'name': 'remote_memory', 'sources': ['tally.c'], 'dependencies': [bank_nodes]},
  {'name': 'connection'},
  {'name': 'fencing', 'dependencies': [bank_nodes], 'threaded': true},
  {'name': 'leases', 'dependencies': [bank_nodes], 'threaded': true},
  {'name': 'effects', 'dependencies': [note_nodes], 'threaded': true},
  {'name': 'projections', 'dependencies': [note_nodes], 'threaded': true},
  {'name': 'retention', 'dependencies': [note_nodes], 'threaded': true},
  {'name': 'store', 'dependencies': [journal_fixture]},
]

# Python tests, in test_NAME.py. An entry has 'name', and optionally 'env' and 'depends'.
postgres_python_tests = [
  {'name': 'passwords'},
  {
    'name': 'verbs',
    'env': {'RELIVE_POISON_PLUGIN': poison_plugin.full_path()},
    'depends': command_programs + [poison_plugin],
  },
  {'name': 'server', 'depends': []},
]

python = find_program('python3')

foreach unit : postgres_unit_tests
  program = executable('test_postgres_' + unit['name'],
    'test_@0@.c'.format(unit['name']), unit.get('sources', []),
    dependencies: [test_support] + unit.get('dependencies', []),
  )
  test('postgres_' + unit['name'], python,
    args: [beside_postgres, program],
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    suite: unit.get('threaded', false) ? ['postgres', 'threaded'] : ['postgres'],
    timeout: 600,
  )
endforeach

foreach script : postgres_python_tests
  test('postgres_' + script['name'], python,
    args: [
      beside_postgres, python.full_path(),
      files('../tools/tap.py', 'test_@0@.py'.format(script['name'])),
    ],
    env: command_environment + script.get('env', {}),
    depends: script.get('depends', command_programs),
    protocol: 'tap',
    suite: 'postgres',
    timeout: 900,
  )
endforeach

subdir('unchanged')

test('cluster', python,
  args: [beside_postgres, python.full_path(), files('../tools/tap.py', 'test_cluster.py')],
  env: command_environment + {'RELIVE_BUILD': meson.project_build_root()},
  depends: [relive_command, cluster_node, cluster_plugin],
  # It times a failover, and has several processes of its own.
  is_parallel: false,
  protocol: 'tap',
  suite: ['harness', 'postgres'],
  timeout: 900,
)
