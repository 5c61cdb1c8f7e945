// Loads the kernel library that its argument names, and runs one launch of it.
//
// Standard input has the count of items, the grain, and then the launch as `run_saved_launch`
// in emulator.py writes it. Standard output gets the arrays as the kernel left them.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef long long Index;

static void* read_bytes(Index size) {
  void* bytes = malloc(size);
  if (fread(bytes, 1, size, stdin) != size) abort();
  return bytes;
}

static Index read_index(void) { return *(Index*)read_bytes(sizeof(Index)); }

int main(int count, char** words) {
  void* library = dlopen(words[1], RTLD_NOW);
  if (!library) {
    fputs(dlerror(), stderr);
    return 1;
  }
  void (*kernel)(void*, Index*) = dlsym(library, "kernel");

  Index queue[3] = {0};
  queue[1] = read_index();
  queue[2] = read_index();
  char* arguments = read_bytes(read_index());
  Index arrays = read_index(), sizes[arrays];
  void* contents[arrays];
  for (int i = 0; i < arrays; i++) {
    void** field = (void**)(arguments + read_index());
    sizes[i] = read_index();
    contents[i] = read_bytes(sizes[i]);
    if (*field) *field = contents[i];
  }

  kernel(arguments, queue);
  for (int i = 0; i < arrays; i++) fwrite(contents[i], 1, sizes[i], stdout);
}
