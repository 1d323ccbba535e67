notes_plugin = shared_module('notes', 'notes.c',
  name_prefix: '',
  c_args: strict,
  dependencies: relive,
)
sizes_plugin = shared_module('sizes', 'sizes.c',
  name_prefix: '',
  c_args: strict,
  dependencies: relive,
)
store_fixture = executable('fixture', 'fixture.c', c_args: strict, dependencies: relive)
projector = executable('projector', 'projector.c', c_args: strict, dependencies: relive)
steady_bank = executable('steady_bank', 'steady_bank.c',
  c_args: strict_with_messages,
  dependencies: [relive_internal, bank_account],
)

# The crash tests use these too.
command_programs = [relive_command, bank_plugin, notes_plugin, store_fixture, steady_bank]
command_programs += [projector, peak_plugin, sizes_plugin]
command_environment = {
  'PYTHONDONTWRITEBYTECODE': '1',
  'PYTHONPATH': meson.project_source_root() / 'tests' / 'support',
  'RELIVE_COMMAND': relive_command.full_path(),
  'RELIVE_LIBRARY': librelive.get_shared_lib().full_path(),
  'RELIVE_BANK_PLUGIN': bank_plugin.full_path(),
  'RELIVE_NOTES_PLUGIN': notes_plugin.full_path(),
  'RELIVE_PEAK_PLUGIN': peak_plugin.full_path(),
  'RELIVE_SIZES_PLUGIN': sizes_plugin.full_path(),
  'RELIVE_FIXTURE': store_fixture.full_path(),
  'RELIVE_PROJECTOR': projector.full_path(),
  'RELIVE_STEADY_BANK': steady_bank.full_path(),
}

foreach name : [
  'backups',
  'budget',
  'csv',
  'control',
  'damage',
  'erase',
  'events',
  'everywhere',
  'flow_examples',
  'formats',
  'import',
  'maintenance',
  'manual',
  'new',
  'output',
  'projections',
  'retention',
  'run',
  'salvage',
  'send',
  'sizes',
  'state',
  'status',
  'timers',
]
  test('cli_' + name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: command_environment,
    depends: command_programs,
    protocol: 'tap',
    suite: 'cli',
    timeout: 900,
  )
endforeach
