ledger_proto = custom_target('ledger',
  input: 'ledger.proto',
  output: ['ledger.pb-c.c', 'ledger.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@',
    '@INPUT@'],
)

durable_work = declare_dependency(
  link_with: static_library('durable_work', 'check.c', 'work.c', ledger_proto,
    dependencies: [bench_shared, protobuf_c, xxhash],
  ),
  sources: ledger_proto[1],
  dependencies: [bench_shared, protobuf_c, xxhash],
)
durable_driver = declare_dependency(
  link_with: static_library('durable_driver', 'main.c', dependencies: durable_work),
  dependencies: durable_work,
)
sqlite_peer = dependency('sqlite3')

# It names no library, since `unmetered` links another.
bench_bank = declare_dependency(
  link_with: static_library('bench_bank', 'account.c', 'bank.c',
    include_directories: public_includes,
    dependencies: durable_work,
  ),
  include_directories: include_directories('.'),
  dependencies: durable_work,
)

bench_programs += [
  executable('relive', 'relive.c', scraper, dependencies: [durable_driver, bench_bank, relive]),
  executable('unmetered', 'relive.c', scraper,
    dependencies: [durable_driver, bench_bank, unmetered],
  ),
  executable('transfers', 'transfers.c', dependencies: [bench_bank, relive]),
  executable('sustained', 'sustained.c', dependencies: [bench_bank, relive, dependency('threads')]),
  executable('send', 'send.c', dependencies: [bench_bank, relive]),
  shared_module('account', 'plugin.c', 'account.c', ledger_proto,
    name_prefix: '',
    dependencies: relive,
  ),
  executable('sqlite', 'sqlite.c', dependencies: [durable_driver, sqlite_peer]),
  executable('rocksdb', 'rocksdb.cc',
    dependencies: [durable_driver, dependency('rocksdb', include_type: 'system')],
    override_options: ['cpp_std=c++17'],
  ),
  executable('relive_reads', 'reads.c', 'relive.c', scraper, dependencies: [bench_bank, relive]),
  executable('sqlite_reads', 'reads.c', 'sqlite.c', dependencies: [durable_work, sqlite_peer]),
  executable('reopen', 'reopen.c', 'relive.c', scraper, dependencies: [bench_bank, relive]),
  executable('floor', 'floor.c', dependencies: durable_driver),
]
if libpq.found()
  bench_programs += executable('inserts', 'inserts.c', dependencies: [durable_driver, libpq])
endif
