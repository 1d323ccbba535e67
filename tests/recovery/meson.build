ledger_messages = custom_target('ledger_messages',
  input: 'ledger.proto',
  output: ['ledger.pb-c.c', 'ledger.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
ledger = declare_dependency(
  sources: ledger_messages[1],
  link_with: static_library('ledger', 'ledger.c', ledger_messages, dependencies: test_support),
  dependencies: snapshot_fixture,
)

unit_tests += [
  {'name': 'recovery_replay', 'sources': files('test_replay.c'), 'dependencies': [ledger]},
  {'name': 'recovery_versions', 'sources': files('test_versions.c'), 'dependencies': [ledger]},
  {'name': 'recovery_upcast', 'sources': files('test_upcast.c'), 'dependencies': [ledger]},
  {'name': 'recovery_verify', 'sources': files('test_verify.c'), 'dependencies': [ledger]},
  {'name': 'recovery_cargo', 'sources': files('test_cargo.c')},
  {'name': 'recovery_trim', 'sources': files('test_trim.c'), 'dependencies': [ledger]},
  {'name': 'recovery_property', 'sources': files('test_property.c'), 'dependencies': [ledger]},
  {'name': 'recovery_backup', 'sources': files('test_backup.c'), 'dependencies': [ledger], 'threaded': true},
  {'name': 'recovery_live', 'sources': files('test_live.c'), 'dependencies': [ledger], 'threaded': true},
]
