cc = meson.get_compiler('c')

# Contraction would make exact results depend on the instruction set.
common = ['-ffp-contract=off', '-fno-math-errno']

windows = host_machine.system() == 'windows'
if cc.get_argument_syntax() == 'msvc'
  error('The kernels use GNU vectors, which MSVC lacks. Put MinGW-w64\'s gcc on PATH, and set CC=gcc.')
elif windows and cc.get_id() == 'gcc'
  # Windows aligns the stack to 16 bytes, but gcc keeps wider vectors there as if it were aligned to
  # them (its bug 54412). The assembler, from binutils 2.38 on, can make every move an unaligned one.
  common += ['-Wa,-muse-unaligned-vector-move']
endif

# name: [vector header, vector bytes, flags]. dispatch.c checks for every feature named here.
builds = {'baseline': ['baseline.h', 16, []]}
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma', '-mf16c', '-mbmi', '-mpopcnt']
  avx512 = avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  vnni = avx512 + ['-mavx512vnni']
  if get_option('emulate_avx512')
    common += ['-DKF_EMULATE_AVX512', '-Wno-psabi', '-I' + meson.project_source_root() / 'tests']
    avx512 = avx2
    vnni = avx2
  endif
  builds += {
    'avx2': ['avx2.h', 32, avx2],
    'avx512': ['avx512.h', 64, avx512],
    'avx512vnni': ['avx512.h', 64, vnni + ['-DKF_VNNI']],
  }
  if cc.has_argument('-mavxvnni') and not get_option('emulate_avx512')
    common += ['-DKF_WITH_AVXVNNI']
    builds += {'avxvnni': ['avx2.h', 32, avx2 + ['-mavxvnni', '-DKF_VNNI']]}
  endif
elif host_machine.cpu_family() == 'aarch64'
  # Every Mac with an Arm processor has the dot products, so its compiler enables them by default.
  dotprod = host_machine.system() == 'darwin' ? [] : ['-march=armv8.2-a+dotprod']
  builds += {
    'neon': ['neon.h', 16, []],
    'neondot': ['neon.h', 16, dotprod + ['-DKF_DOTPROD']],
  }
endif

only = get_option('only_build')
if only != ''
  builds = {only: builds[only]}
  common += ['-DKF_ONLY_BUILD=kf_' + only]
endif

libraries = []
foreach name, build : builds
  libraries += static_library(
    name, 'kernels/table.c',
    c_args: common + build[2] + [
      '-DKF_BUILD=kf_' + name,
      '-DKF_BUILD_NAME="@0@"'.format(name),
      '-DKF_VECTOR_HEADER="@0@"'.format(build[0]),
      '-DKF_VECTOR_BYTES=@0@'.format(build[1]),
    ],
    gnu_symbol_visibility: 'hidden',
  )
endforeach

# On macOS and Windows the threads come from pool.h, so that the extension needs no other library.
openmp = get_option('openmp').disable_auto_if(windows or host_machine.system() == 'darwin')
# Windows's own maths library comes first, because exact results need its correctly rounded fma.
ucrt = declare_dependency(compile_args: '-D_UCRT', link_args: ['-static', '-lucrt'])
system = [
  dependency('openmp', required: openmp),
  windows ? ucrt : dependency('threads'),
  cc.find_library('m', required: false),
]
runtime = static_library(
  'runtime', 'dispatch.c', 'memory.c', 'threads.c',
  c_args: common,
  dependencies: system,
  gnu_symbol_visibility: 'hidden',
)

kernels = declare_dependency(
  link_with: [runtime] + libraries,
  dependencies: system,
  include_directories: '.',
)
