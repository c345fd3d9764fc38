// Which pixels are lone, as hot and dead ones are. The CPU compiles this too.

#define LEAST_IN_NOISE 8.0f
#define LEAST_IN_RELIEF 8.0f  // A Gaussian's top gives that at a sigma of 0.42.

// `nine` are a pixel and those about it, row by row, and NaN where there is none. Returns the value
// of a usual neighbour if the pixel is lone, and else NaN. `noise` is the deviation of a pixel.
FUNCTION float stand_in_for(const float* nine, float noise) {
  // Opposite neighbours, two pairs beside the pixel and two at its corners. Each stands for its
  // partner, and a pair for the other of its kind.
  float ring[8] = {nine[3], nine[5], nine[1], nine[7], nine[0], nine[8], nine[2], nine[6]};
  for (int other = 1; other <= 2; ++other) {
    for (int i = 0; i < 8; ++i) ring[i] = isnan(ring[i]) ? ring[i ^ other] : ring[i];
  }
  const float sign = nine[4] - ring[0] > ring[1] - nine[4] ? 1.0f : -1.0f;
  const float own = sign * nine[4];
  for (int i = 0; i < 8; ++i) ring[i] *= sign;
  const float least = LEAST_IN_NOISE * noise;
  if (!(own - fmin(ring[0], ring[1]) > least) || isnan(ring[4])) return NAN_F;

  const float sides = ((ring[0] + ring[1]) + (ring[2] + ring[3])) * 0.25f;
  const float corners = ((ring[4] + ring[5]) + (ring[6] + ring[7])) * 0.25f;
  float line = fmin(ring[0], ring[1]);  // The height of any that runs through the pixel.
  for (int i = 2; i < 8; i += 2) line = fmax(line, fmin(ring[i], ring[i + 1]));
  for (int done = 0; done < 7; ++done) {
    for (int i = 0; i < 7 - done; ++i) {
      const float lower = fmin(ring[i], ring[i + 1]);
      ring[i + 1] = fmax(ring[i], ring[i + 1]);
      ring[i] = lower;
    }
  }

  // On level ground two neighbours may be as high. On a spot none may, and the pixel is held
  // against the paraboloid through the rest.
  const float ground = fmax(line, ring[5]);
  const bool on_ground = own - ground > fmax(least, LEAST_IN_RELIEF * (ground - ring[0]));
  const float relief = sides - corners;
  const bool on_spot =
      own > ring[7] && own - (sides + relief) > fmax(least, LEAST_IN_RELIEF * fabs(relief));
  return on_ground || on_spot ? sign * ring[4] : NAN_F;
}
