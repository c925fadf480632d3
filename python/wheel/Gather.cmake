# Runs at install time. Copies `modules`, `tools` and the libraries that they
# need into the package, and makes each look for libraries there first.

if(NOT patchelf)
  message(FATAL_ERROR "A wheel needs patchelf; install it and configure again")
endif()

# Every Linux has these, and a GPU's driver needs the system's own.
file(GET_RUNTIME_DEPENDENCIES
  EXECUTABLES ${tools} MODULES ${modules}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux"
    "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+|z)\\.so")

function(gather files folder rpath)
  set(folder $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/llm_dialect/${folder})
  file(MAKE_DIRECTORY ${folder})
  foreach(file IN LISTS files)
    # A wheel holds no links, so a library takes the name that it is needed by.
    get_filename_component(name ${file} NAME)
    configure_file(${file} ${folder}/${name} COPYONLY)
    # Unlike RUNPATH, RPATH comes before LD_LIBRARY_PATH.
    execute_process(COMMAND_ERROR_IS_FATAL ANY
      COMMAND ${patchelf} --force-rpath --set-rpath ${rpath} ${folder}/${name})
  endforeach()
endfunction()

gather("${modules}" . $ORIGIN/lib)
gather("${tools}" bin $ORIGIN/../lib)
gather("${libraries}" lib $ORIGIN)
