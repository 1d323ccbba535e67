rig = declare_dependency(
  link_with: static_library('rig', 'rig.c', dependencies: test_support),
)

subdir('core')
subdir('durable')
subdir('metadata')
subdir('overload')
subdir('metrics')
subdir('stages')
subdir('routers')
subdir('sleep')
subdir('mail')
subdir('effects')
subdir('schedule')
subdir('retention')
subdir('projections')
subdir('testkit')
subdir('budget')
