sources += files(
  'spec.c',
  'spec_actor.c',
  'spec_check.c',
  'spec_compare.c',
  'spec_dot.c',
  'spec_params.c',
  'spec_state.c',
  'summary.c',
  'summary_median.c',
  'summary_read.c',
)
subdir('spark')
