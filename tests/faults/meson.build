# Each allocation, thread and I/O call fails in turn.

# The linker leads these calls through inject.c. That reaches only what is linked statically, so
# the dependencies that allocate by themselves are. yajl is given Relive's allocator.
faults_wrapped = '''
  malloc calloc realloc posix_memalign strdup free iconv_open iconv_close
  pthread_create pthread_join rl_system_host
  open open64 openat64 opendir close read pread pread64 write writev pwrite pwrite64 lseek lseek64
  fsync fdatasync msync ftruncate mmap mmap64 munmap fcntl fcntl64 flock fchmod fchmodat
  fchownat posix_fallocate64
  stat64 lstat64 fstat64 fstatat64 fstatfs statvfs64 fstatvfs64 readdir64 realpath access faccessat
  mkdir mkdirat mkdtemp renameat unlink unlinkat rmdir remove
  eventfd socket bind listen accept4 send recv poll
'''.split()
faults_link_arguments = []
foreach name : faults_wrapped
  faults_link_arguments += '-Wl,--wrap=' + name
endforeach

faults_messages = custom_target('faults_messages',
  input: 'faults.proto',
  output: ['faults.pb-c.c', 'faults.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
faults_public_calls = custom_target('faults_public_calls',
  output: 'public_calls.h',
  depfile: 'public_calls.d',
  command: [
    find_program('python3'), files('public_calls.py'), meson.project_source_root() / 'include/relive',
    '@OUTPUT@', '@DEPFILE@',
  ],
)

# Link-time optimisation binds calls within the library before the linker can lead them elsewhere.
if not get_option('b_lto')
  faults_program = executable('faults',
    'main.c', 'inject.c', 'trial.c', 'tally.c', 'journal.c', 'copies.c', 'inputs.c', 'plain.c',
    'durable.c', 'control.c', 'kit.c', faults_messages, faults_public_calls,
    objects: librelive.get_static_lib().extract_all_objects(recursive: true),
    include_directories: internal_includes,
    link_args: faults_link_arguments,
    dependencies: [
      cc.find_library('lmdb', static: true), cc.find_library('zstd', static: true),
      cc.find_library('protobuf-c', static: true), threads, maths, xxhash, yajl, libpq,
    ],
  )
  foreach group : ['calls', 'journal', 'upkeep', 'copies', 'inputs', 'actors', 'services', 'threads',
                   'control', 'kit']
    test('faults_' + group, faults_program,
      args: group,
      protocol: 'tap',
      suite: ['harness', 'faults'],
      timeout: 900,
    )
  endforeach
endif
