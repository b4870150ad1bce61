#include "tests/bench/loss.h"

#include <math.h>

/* The softmax of the times' negatives is exp((soft minimum - time) / temperature). */
static double soft_minimum(const double *us, int count, double temperature_us)
{
    double least = INFINITY, sum = 0;
    for (int i = 0; i < count; i++) least = fmin(least, us[i]);
    for (int i = 0; i < count; i++) sum += exp((least - us[i]) / temperature_us);
    return least - temperature_us * log(sum);
}

double ranking_loss(const double *predicted_us, const double *measured_us, int count, double temperature_us,
                    loss_term *terms)
{
    const double least_predicted = soft_minimum(predicted_us, count, temperature_us),
                 least_measured = soft_minimum(measured_us, count, temperature_us);
    double picked_error = 0, loss = 0;
    for (int i = 0; i < count; i++)
        picked_error +=
            exp((least_predicted - predicted_us[i]) / temperature_us) * (predicted_us[i] - measured_us[i]);
    for (int i = 0; i < count; i++) {
        const double picked = exp((least_predicted - predicted_us[i]) / temperature_us),
                     deserved = exp((least_measured - measured_us[i]) / temperature_us),
                     error = predicted_us[i] - measured_us[i];
        loss += (deserved - picked) * error / 2;
        terms[i].slope += (deserved - picked + picked * (error - picked_error) / temperature_us) / 2;
        terms[i].curvature += (picked + deserved) / 2 / temperature_us;
    }
    return loss;
}

double absolute_loss(double error_us, double scale_us, loss_term *term)
{
    const double length = hypot(error_us, scale_us);
    term->slope += error_us / length;
    term->curvature += 1 / length;
    return length - scale_us;
}
