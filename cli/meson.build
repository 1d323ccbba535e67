cli_sources = files(
  'archive.c',
  'arguments.c',
  'commands.c',
  'confirm.c',
  'crash.c',
  'feeding.c',
  'flags.c',
  'help.c',
  'known_kinds.c',
  'lines.c',
  'listing.c',
  'log_files.c',
  'main.c',
  'manual.c',
  'near_actor.c',
  'node_metrics.c',
  'nodes.c',
  'output.c',
  'owner.c',
  'passwords.c',
  'plugin.c',
  'problems.c',
  'progress.c',
  'reading.c',
  'relay.c',
  'remote.c',
  'report.c',
  'salvage.c',
  'starter.c',
  'stop.c',
  'store.c',
  'verbs/actors.c',
  'verbs/backup.c',
  'verbs/budget.c',
  'verbs/compact.c',
  'verbs/dead_letters.c',
  'verbs/effects.c',
  'verbs/erase.c',
  'verbs/events.c',
  'verbs/export.c',
  'verbs/import.c',
  'verbs/metrics.c',
  'verbs/new.c',
  'verbs/projections.c',
  'verbs/recover.c',
  'verbs/restore.c',
  'verbs/run.c',
  'verbs/send.c',
  'verbs/snapshots.c',
  'verbs/state.c',
  'verbs/status.c',
  'verbs/timers.c',
  'verbs/top.c',
  'verbs/trim.c',
  'verbs/verify.c',
)

# What `relive new` writes.
starter_files = []
foreach name : [
  'README.md', 'main.c', 'meson.build', 'plugin.c', 'show.c', 'show.h', 'show.proto', 'test_show.c',
]
  starter_files += files('..' / 'examples' / 'starter' / name)
endforeach
cli_sources += custom_target(
  input: ['embed_starter.py', starter_files],
  output: 'starter_files.c',
  command: [find_program('python3'), '@INPUT@'],
  capture: true,
)

# The installed command finds the library from its own place, so any prefix works, and can move.
if get_option('bindir').startswith('/') or get_option('libdir').startswith('/')
  library_folder = get_option('prefix') / get_option('libdir')
else
  library_folder = '$ORIGIN'
  foreach level : get_option('bindir').split('/')
    library_folder += level in ['', '.'] ? '' : '/..'
  endforeach
  library_folder += '/' + get_option('libdir')
endif

relive_command = executable('relive', cli_sources,
  c_args: strict,
  include_directories: internal_includes,
  dependencies: [relive, cc.find_library('dl', required: false)],
  install: true,
  install_rpath: library_folder,
)

# The command writes these from its own tables, so they cannot drift from it.
command_manuals = []
if meson.can_run_host_binaries()
  foreach made : [
    ['--man', 'relive.1', get_option('mandir') / 'man1'],
    ['--completion', 'relive.bash', get_option('datadir') / 'bash-completion' / 'completions'],
  ]
    command_manuals += custom_target(
      command: [relive_command, made[0]],
      output: made[1],
      capture: true,
      install: true,
      install_dir: made[2],
    )
  endforeach
endif
