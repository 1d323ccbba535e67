if not libpq.found()
  sources += files('absent.c')
  subdir_done()
endif

sources += files(
  'address.c',
  'agenda.c',
  'audit.c',
  'commit.c',
  'compact.c',
  'connection.c',
  'dial.c',
  'exchange.c',
  'lease.c',
  'load.c',
  'news.c',
  'open.c',
  'parameters.c',
  'pass.c',
  'pool.c',
  'reading.c',
  'rebuild.c',
  'reclaim.c',
  'rows.c',
  'schema.c',
  'snapshots.c',
  'upkeep.c',
  'verify.c',
  'weigh.c',
)

# Run in this order, in one transaction, to create a store.
postgres_sql = files(
  'sql/tables.sql',
  'sql/nodes.sql',
  'sql/exchange.sql',
  'sql/commit.sql',
  'sql/upkeep.sql',
  'sql/snapshots.sql',
  'sql/events.sql',
)
sources += custom_target(
  input: ['embed.py', postgres_sql],
  output: 'schema_text.c',
  command: [import('python').find_installation(), '@INPUT0@', '@OUTPUT@', postgres_sql],
)
