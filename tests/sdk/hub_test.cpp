// What may become a part of a path in the hub's cache. Nothing here opens a connection.
#include <catch2/catch_test_macros.hpp>
#include <redraft/sdk/hub/repository.hpp>

TEST_CASE("each part of a hub name starts with a word character") {
  using rd::hub::detail::is_name;
  for (const char* name : {"gpt2", "Owner/Model-1.5_b", "refs/pr/1", "_a..b"}) {
    CHECK(is_name(name, ".-"));
  }
  for (const char* name : {"", "/a", "a/", "a//b", "..", "a/../b", "a/-b", "a b", "a+b", "é"}) {
    CHECK_FALSE(is_name(name, ".-"));
  }
}

TEST_CASE("an ETag names a blob only if it is one word") {
  const auto blob_of = [](const std::string& etag) {
    return rd::hub::detail::content_hash({.headers = {{"etag", etag}}});
  };
  for (const char* etag : {"0a-f", R"("0a-f")", R"(W/"0a-f")"}) {
    CHECK(blob_of(etag) == "0a-f");
  }
  for (const char* etag : {"", R"("")", R"("..")", R"("a/b")", R"(W/"W/a")"}) {
    CHECK(blob_of(etag).empty());
  }
}
