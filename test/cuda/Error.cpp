#include "Error.h"

#include <cstdarg>
#include <cstdio>

void fakecuda::fail(Result result, const char *format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(message, sizeof(message), format, arguments);
  va_end(arguments);
  throw Error{result, message};
}
