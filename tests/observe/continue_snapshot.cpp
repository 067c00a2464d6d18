// continue-snapshot POSITION < SNAPSHOT prints the rest of the story.

#include <iostream>
#include <iterator>

#include "tests/observe/story.hpp"

int main(int argc, char** argv) try {
  using namespace tombola::testing;
  if (argc != 2) return 2;
  const std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  tombola::Sampler sampler = make_sampler(story::vocabulary(), 1);
  const tombola::Admission admission = must(sampler.restore(std::as_bytes(std::span(bytes))));
  std::cout << story::tell(sampler, admission.sequence, std::stoi(argv[1]));
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
