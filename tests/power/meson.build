# Power loss, on the real command and real LMDB.

# It is preloaded, so it must not bring a sanitizer's library of its own.
power_recorder = shared_module('power_recorder', 'recorder.c',
  c_args: strict,
  dependencies: threads,
  override_options: ['b_sanitize=none'],
)
power_plugin = shared_module('power_tally', 'tally.c', c_args: strict, dependencies: [relive, xxhash])

power_model = static_library('power_model', 'common.c', 'model.c',
  c_args: strict,
  dependencies: relive_internal,
)
power_small = executable('small', 'small.c',
  c_args: strict,
  link_with: power_model,
  dependencies: relive_internal,
)
power = executable('power',
  'check.c', 'disk.c', 'image.c', 'main.c', 'outage.c', 'promises.c', 'steps.c', 'tally.c',
  'workloads.c',
  c_args: strict,
  link_with: power_model,
  dependencies: relive_internal,
)

foreach name : [
  'commits',
  'compaction',
  'copies',
  'creation',
  'export',
  'heirs',
  'import',
  'index',
  'kills',
  'reclaiming',
  'retention',
]
  test('power_' + name, power,
    args: name,
    env: {
      'RELIVE_COMMAND': relive_command.full_path(),
      'RELIVE_POWER_FAILURES': meson.project_source_root() / '.build',
      'RELIVE_POWER_PLUGIN': power_plugin.full_path(),
      'RELIVE_POWER_RECORDER': power_recorder.full_path(),
      'RELIVE_POWER_SMALL': power_small.full_path(),
    },
    depends: [relive_command, power_plugin, power_recorder, power_small],
    protocol: 'tap',
    suite: ['harness', 'power'],
    timeout: 900,
  )
endforeach
