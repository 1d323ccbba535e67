add_languages('cpp', native: false)
words_program = executable('words', 'words.cc',
  cpp_args: ['-Wall', '-Wextra', '-Wpedantic'],
  override_options: ['cpp_std=c++17'],
  dependencies: relive,
)
