cmocka = dependency('cmocka')

# Each folder adds to this. An entry has 'name', 'sources' and optionally 'dependencies' and
# 'threaded' (it also runs under ThreadSanitizer).
unit_tests = []

subdir('support')
subdir('base')
subdir('journal')
subdir('snapshot')
subdir('recovery')
subdir('runtime')

unit_programs = {}
foreach unit : unit_tests
  program = executable('test_' + unit['name'], unit['sources'],
    dependencies: [test_support] + unit.get('dependencies', []),
  )
  unit_programs += {unit['name']: program}
  # Meson goes by the exit status, for it misreads the TAP of a skip or a second group as cmocka
  # writes them. `./dev test` counts the cases from that output.
  test(unit['name'], program,
    env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
    suite: unit.get('threaded', false) ? ['unit', 'threaded'] : ['unit'],
    timeout: 600,
  )
endforeach

subdir('cli')
subdir('crash')
if libpq.found()
  subdir('postgres')
endif
subdir('flows')
subdir('spark')
subdir('power')
subdir('simulator')
subdir('faults')
subdir('fuzz')
subdir('limits')
subdir('neighbours')
subdir('compatibility')
subdir('project')
