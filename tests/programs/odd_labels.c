/* Marks a stage for each argument; one that begins with + goes inside the one before. */
#include "mip.h"

int main(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        mip_begin(argv[i]);
        if (i + 1 < argc && argv[i + 1][0] == '+') {
            mip_begin(argv[++i] + 1);
            mip_end();
        }
        mip_end();
    }
    return 0;
}
