// Has the library allocate as many bytes as its argument says.
#include "cl.h"

extern "C" int library_allocate(cl_context context, size_t bytes);

namespace app {
template <class Size> void prepare(Cl cl, Size bytes) {
    library_allocate(cl.context, bytes); // @prepare
}
} // namespace app

int main(int, char **words) {
    Cl cl = cl_open();
    app::prepare(cl, atoi(words[1]));
    cl_close(cl);
}
