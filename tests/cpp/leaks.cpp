// PoCL keeps a few small blocks for the life of the process, and LeakSanitizer would report them.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libpocl\n";
}
