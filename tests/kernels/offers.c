#include "tests/kernels/offers.h"

#include "tests/support/reference.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

void fail_with(const offer *o, const char *fault)
{
    char description[256];
    case_describe(o->c, sizeof description, description);
    print_error("%s on %s, %s #%d (%s): %s\n", o->kernel ? o->kernel->name : "the table", o->device->name,
                test_precision_name(o->c->p.precision), o->number, description, fault);
    fail();
}

void for_each_offer(const device_desc *device, void (*check)(const offer *))
{
    offer o = {.device = device};
    for (size_t row = 0; (o.kernel = kernel_at(device->backend, row)); row++) {
        for (int mode = 0; mode < PRECISION_COUNT; mode++) {
            const case_list *list = cases_in((precision)mode);
            for (o.number = 0; o.number < list->count; o.number++) {
                o.c = &list->cases[o.number];
                o.count = kernel_configure(o.kernel, &o.c->p, device, o.configs);
                if (o.count != 0) check(&o);
            }
        }
    }
}
